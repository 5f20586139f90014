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
    augment: {scale: 0.2, rotation: 20}
    train:
      epochs: 12
      batch_size: 16
      lr: 0.0025
      freeze: layer1  # a third more images a second
      peak_weight: 10
    registry: {name: lsp-cpu}
