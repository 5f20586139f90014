# Do WASP and the Gaussian modulation help? Each variant trains with three seeds, as NAME-SEED.
# It is sized for about an hour on 2 cores. On a GPU, raise the input sizes and the epochs.
synthetic: {}
data:
  lsp: ../../../data/lsp
  lspet: ../../../data/lspet
prepare: {resolution: 160, context: 2.5}

runs:
  # The waterfall, on an ImageNet ResNet-18.
  wasp-0: &wasp
    data: [lsp, lspet]
    init: imagenet
    model: &resnet
      name: unipose-resnet18
      input_size: [128, 96]
      heatmap_stride: 8
      rates: [1, 2, 3, 4]
      sigma: 0.9
    augment: {scale: 0.2, rotation: 20}
    train: &seed0
      epochs: 3
      samples_per_epoch: 1600
      batch_size: 16
      mix: [1, 1]
      optimiser: muon
      lr: 0.003
      freeze: layer1
      peak_weight: 10
      validate_every: 1000  # only the last weights are validated, so no score chooses any
  wasp-1: {<<: *wasp, train: &seed1 {<<: *seed0, seed: 1}}
  wasp-2: {<<: *wasp, train: &seed2 {<<: *seed0, seed: 2}}

  plain-0: &plain {<<: *wasp, model: {<<: *resnet, wasp: none}}
  plain-1: {<<: *plain, train: *seed1}
  plain-2: {<<: *plain, train: *seed2}

  wasp-v2-0: &wasp-v2 {<<: *wasp, model: {<<: *resnet, wasp: v2}}
  wasp-v2-1: {<<: *wasp-v2, train: *seed1}
  wasp-v2-2: {<<: *wasp-v2, train: *seed2}

  wide-0: &wide {<<: *wasp, model: {<<: *resnet, rates: [6, 12, 18, 24]}}
  wide-1: {<<: *wide, train: *seed1}
  wide-2: {<<: *wide, train: *seed2}

  # The modulation, which changes the layers of HRNet only. Like the released OmniPose, these
  # runs start from random weights.
  output-0: &output
    <<: *wasp
    init: random
    model: &hrnet {name: omnipose-w18, input_size: [96, 64], modulation: output}
    augment: {scale: 0.1, rotation: 20}
    train: &hrnet0 {<<: *seed0, freeze: none}
  output-1: {<<: *output, train: &hrnet1 {<<: *hrnet0, seed: 1}}
  output-2: {<<: *output, train: &hrnet2 {<<: *hrnet0, seed: 2}}

  blur-0: &blur {<<: *output, model: {<<: *hrnet, modulation: blur}}
  blur-1: {<<: *blur, train: *hrnet1}
  blur-2: {<<: *blur, train: *hrnet2}

  full-0: &full {<<: *output, model: {<<: *hrnet, modulation: full}}
  full-1: {<<: *full, train: *hrnet1}
  full-2: {<<: *full, train: *hrnet2}

  literal-0: &literal {<<: *output, model: {<<: *hrnet, modulation: full, revision: 1}}
  literal-1: {<<: *literal, train: *hrnet1}
  literal-2: {<<: *literal, train: *hrnet2}
