# `dvc repro` here trains the runs of training/params.yaml, and then compares them.
stages:
  table:
    desc: Score every run, and write each difference with its paired intervals.
    cmd: python table.py
    deps:
      - table.py
      - rows.yaml
      - training/outputs/code/evaluate
      - training/outputs/data
      - training/outputs/models
    outs:
      - outputs/table.md: {cache: false}
    metrics:
      - outputs/table.json: {cache: false}
