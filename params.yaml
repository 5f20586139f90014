# The default recipe: every kind of run, on synthetic figures, small enough for a laptop.
# It downloads nothing. `docs/settings.md` explains each key.
synthetic:
  figures: {kind: figures, train: 3000, val: 150, test: 400}
  figures3d: {kind: figures3d, train: 1500, val: 100, test: 300}
  scenes: {kind: scenes, train: 400, val: 30, test: 100}
  clips: {kind: clips, train: 300, val: 15, test: 40}
data:
  figures: outputs/synthetic/figures
  figures3d: outputs/synthetic/figures3d
  scenes: outputs/synthetic/scenes
  clips: outputs/synthetic/clips
prepare: {resolution: 96, context: 2.0, whole_pictures: true}

runs:
  # UniPose+ on one figure a picture.
  single:
    data: [figures]
    init: random
    model:
      name: unipose-resnet18
      input_size: [64, 64]
      rates: [1, 2, 3, 4]
      wasp_width: 64
      decoder_width: 48
    augment: {scale: 0.1, rotation: 10}
    train: {epochs: 2, optimiser: muon, lr: 0.004, peak_weight: 10, warmup_steps: 10}
    registry: {name: synthetic-single}

  # UniPose3D, from the 2D model, on batches that mix 3D and 2D samples.
  depth:
    data: [figures3d, figures]
    init: single
    model:
      name: unipose3d-resnet18
      input_size: [64, 64]
      rates: [1, 2, 3, 4]
      wasp_width: 64
      decoder_width: 48
    augment: {scale: 0.1, rotation: 10}
    train: {epochs: 1, optimiser: muon, lr: 0.002, peak_weight: 10, warmup_steps: 5, mix: [3, 1]}
    registry: {name: synthetic-depth}

  # UniPose+LSTM, from the 2D model, on clips with occlusion and blur.
  video:
    data: [clips]
    init: single
    model:
      name: unipose-lstm-resnet18
      input_size: [64, 64]
      rates: [1, 2, 3, 4]
      wasp_width: 64
      decoder_width: 48
      lstm_hidden: 32
    augment: {scale: 0.1, rotation: 10}
    train: {epochs: 1, batch_size: 6, optimiser: muon, lr: 0.002, peak_weight: 10, warmup_steps: 5}
    on_ray: true  # on Ray Train, as with several GPUs; the other runs train in their own process
    registry: {name: synthetic-video}

  # A single pass over scenes with several figures, after a search for its rates and sigma.
  multi:
    data: [scenes]
    init: random
    model:
      name: unipose-single-pass-resnet18
      input_size: [64, 64]
      subject_size: 48
      wasp_width: 64
      decoder_width: 48
    augment: {scale: 0.1, rotation: 10}
    train:
      epochs: 12
      samples_per_epoch: 400
      batch_size: 8
      optimiser: muon
      lr: 0.004
      peak_weight: 10
      validate_every: 6
    tune:
      trials: 3
      epochs: 2
      space:
        model.rates: [[1, 2, 3, 4], [1, 1, 2, 2]]
        model.sigma: {low: 0.9, high: 1.4}
    registry: {name: synthetic-multi}
