# OmniPose on COCO at 128×96: Figure 8 of its paper.
synthetic: {}
data:
  coco: ../../data/coco
prepare: {resolution: 256, context: 3.0}

runs:
  coco:
    data: [coco]
    init: imagenet
    model:
      name: omnipose-w48
      input_size: [128, 96]
      rates: [1, 6, 12, 18]
      sigma: 1
    augment: {scale: 0.35, rotation: 45, half_body: 0.3}
    train:
      epochs: 210
      batch_size: 128
      lr: 0.001
      warmup_steps: 0
      schedule: step
      milestones: [170, 200]
      validate_every: 0  # train on everything, and report the last weights
      watch_every: 10  # show the reported score on the way, without choosing by it
    # If the data has person_detection_results/COCO_val2017_detections_AP_H_56_person.json.
    boxes: standard
    registry: {name: omnipose-coco-128}
