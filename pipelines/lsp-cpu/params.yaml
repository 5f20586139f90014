# UniPose+ on ResNet-18, from LSP and LSPET, in about 10 minutes on 2 cores with bf16.
synthetic: {}
data:
  lsp: ../../data/lsp
  lspet: ../../data/lspet
prepare: {resolution: 192, context: 2.4}

runs:
  lsp:
    data: [lsp, lspet]
    init: imagenet
    model:
      name: unipose-resnet18
      input_size: [128, 128]
      rates: [1, 2, 3, 4]
      sigma: 1.5
    augment: {scale: 0.25, rotation: 25}
    train:
      epochs: 19
      batch_size: 16
      lr: 0.0025
      weight_decay: 0.05
      freeze: layer1
      peak_weight: 10
    registry: {name: lsp-cpu}
