# The default recipe: every kind of run, on synthetic figures, small enough for a laptop.
# It downloads nothing. `docs/settings.md` explains each key.
synthetic:
  figures: {kind: figures, train: 4000, val: 150, test: 400}
  figures3d: {kind: figures3d, train: 1200, val: 100, test: 300}
  scenes: {kind: scenes, train: 1000, val: 30, test: 100}
  clips: {kind: clips, train: 300, val: 15, test: 40}
data:
  figures: outputs/synthetic/figures
  figures3d: outputs/synthetic/figures3d
  scenes: outputs/synthetic/scenes
  clips: outputs/synthetic/clips
prepare: {resolution: 96, context: 2.0}

runs:
  single:
    data: [figures]
    init: random
    model:
      name: unipose-resnet18
      input_size: [64, 64]
      backbone_stride: 32
      rates: [1, 2, 3, 4]
      wasp_width: 64
      decoder_width: 48
    augment: {scale: 0.1, rotation: 10}
    train: {epochs: 4, batch_size: 32, lr: 0.004}
    registry: {name: synthetic-single}
