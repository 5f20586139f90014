# Plain HRNet-W48 with DARK decoding: the control for `omnipose-coco`. Only the model differs.
synthetic: {}
data:
  coco: ../../data/coco
prepare: {resolution: 768, context: 3.0}

runs:
  coco:
    data: [coco]
    init: imagenet
    model:
      name: hrnet-w48
      input_size: [384, 288]
      sigma: 3
    augment: {scale: 0.35, rotation: 45, half_body: 0.3}
    train:
      epochs: 210
      batch_size: 96
      lr: 0.001
      warmup_steps: 0
      schedule: step
      milestones: [170, 200]
      validate_every: 0  # train on everything, and report the last weights
      watch_every: 10  # show the reported score on the way, without choosing by it
    # If the data has person_detection_results/COCO_val2017_detections_AP_H_56_person.json.
    boxes: standard
    registry: {name: hrnet-coco}
