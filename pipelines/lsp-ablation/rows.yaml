# The rows of the table. `runs: wasp` stands for the runs wasp-0, wasp-1 and so on.
# `none` and `output` train the same network, so `decode` scores the same weights the other way.
plain: {title: "ResNet-18, no WASP", runs: plain}
wasp: {title: "ResNet-18, WASP", runs: wasp, against: plain}
wasp-v2: {title: "ResNet-18, WASPv2", runs: wasp-v2, against: plain}
wide: {title: "ResNet-18, WASP at the paper's rates", runs: wide, against: wasp}
argmax: {title: "ResNet-18, WASP, `none`", runs: wasp, decode: none, against: wasp}
none: {title: "HRNet, `none`", runs: output, decode: none}
output: {title: "HRNet, `output`", runs: output, against: none}
blur: {title: "HRNet, `blur`", runs: blur, against: output}
full: {title: "HRNet, `full`", runs: full, against: output}
literal: {title: "HRNet, `full` at `revision: 1`", runs: literal, against: full}
