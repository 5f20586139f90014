# UniPose+ on ResNet-18, from LSP and LSPET, in about 10 minutes on 2 cores with bf16.
synthetic: {}
data:
  lsp: ../../data/lsp
  lspet: ../../data/lspet
prepare: {resolution: 224, context: 2.5}

runs:
  lsp:
    data: [lsp, lspet]
    init: imagenet
    model:
      name: unipose-resnet18
      input_size: [160, 128]
      rates: [1, 2, 3, 4]
      sigma: 1.5
    augment: {scale: 0.2, rotation: 20}
    train:
      epochs: 23
      batch_size: 16
      mix: [3, 5]  # an epoch is then one pass over LSP, however much of LSPET there is
      lr: 0.002
      freeze: layer1
      peak_weight: 10
    registry: {name: lsp-cpu}
