# The stage graph of every recipe. `params.yaml`, beside this file or its link, fills it in.
vars:
  - distill: {}  # the section is optional
stages:
  fingerprint:
    desc: Check the recipe, write down each stage's version, and hash the data that DVC cannot see.
    cmd: wasp-pose stage fingerprint
    always_changed: true
    outs:
      - outputs/code: {cache: false}
      - outputs/models/imagenet: {cache: false}
      - outputs/models/random: {cache: false}

  generate:
    foreach: ${synthetic}
    do:
      cmd: wasp-pose stage generate@${key}
      params:
        - synthetic.${key}
      deps:
        - outputs/code/generate
      outs:
        - outputs/synthetic/${key}

  prepare:
    foreach: ${data}
    do:
      cmd: wasp-pose stage prepare@${key}
      params:
        - prepare
      deps:
        - outputs/code/prepare
        - ${item}
      outs:
        - outputs/data/${key}

  plan:
    desc: Write down each run's resolved settings and data, so that only affected runs go stale.
    cmd: wasp-pose stage plan
    always_changed: true
    params:
      - runs
    deps:
      - outputs/data
    outs:
      - outputs/plans: {cache: false}

  tune:
    foreach: ${runs}
    do:
      desc: Search, if the run has a `tune` section.
      cmd: wasp-pose stage tune@${key}
      deps:
        - outputs/code/tune
        - outputs/plans/${key}/tune.json
        - outputs/models/${item.init}
      outs:
        - outputs/searches/${key}

  train:
    foreach: ${runs}
    do:
      cmd: wasp-pose stage train@${key}
      deps:
        - outputs/code/train
        - outputs/plans/${key}/train.json
        - outputs/searches/${key}/best.json
        - outputs/models/${item.init}
      outs:
        - outputs/models/${key}
      plots:
        - outputs/curves/${key}/loss.csv: {x: epoch, y: loss}
        - outputs/curves/${key}/validation.csv: {x: epoch}

  evaluate:
    foreach: ${runs}
    do:
      cmd: wasp-pose stage evaluate@${key}
      deps:
        - outputs/code/evaluate
        - outputs/plans/${key}/evaluate.json
        - outputs/models/${key}
      outs:
        - outputs/scores/${key}.json
        - outputs/reports/${key}.html
      metrics:
        - outputs/metrics/${key}.json

  distill:
    foreach: ${distill}
    do:
      desc: Train and evaluate a fast student, on labels and on a run's poses in unlabelled footage.
      cmd: wasp-pose stage distill@${key}
      deps:
        - outputs/code/train
        - outputs/code/evaluate
        - outputs/plans/${key}/distill.json
        - outputs/models/${item.teacher}
      outs:
        - outputs/models/${key}
        - outputs/scores/${key}.json
        - outputs/reports/${key}.html
      metrics:
        - outputs/metrics/${key}.json

  register:
    desc: The registry is outside DVC, so this always runs, and adds only what is new.
    cmd: wasp-pose stage register
    always_changed: true
    deps:
      - outputs/scores
      - outputs/reports
    outs:
      - outputs/versions.json: {cache: false}

  promote:
    desc: The gate. A version becomes champion only if it beats the champion on the same validation data.
    cmd: wasp-pose stage promote
    always_changed: true
    deps:
      - outputs/versions.json
