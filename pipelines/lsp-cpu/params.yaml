# UniPose+ on DINOv2-small, from LSP and LSPET, sized for 25 minutes on 2 cores without bf16.
synthetic: {}
data:
  lsp: ../../data/lsp
  lspet: ../../data/lspet
prepare: {resolution: 256, context: 2.5}

runs:
  lsp:
    data: [lsp, lspet]
    init: imagenet
    model:
      name: unipose-dinov2-small
      input_size: [240, 192]
      heatmap_stride: 8
      sigma: 1.2
      second_look: true  # moves in on a person who is small in the picture
    augment: {scale: 0.2, rotation: 20}
    train:
      epochs: 6
      samples_per_epoch: 1800
      batch_size: 6
      mix: [1, 1]
      optimiser: muon
      lr: 0.003
      freeze: 8
      peak_weight: 10
      validate_every: 3
    registry: {name: lsp-cpu}
