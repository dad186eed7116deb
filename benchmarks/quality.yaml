# The rows of benchmarks/quality.py, at the sizes that two CPU cores can run. Overrides on its
# command line, such as reader.model=deepset/roberta-base-squad2, apply to every row. Give such a
# matrix --results of its own, and one in another precision too, since its source reader differs.
# A CPU without bf16 instructions is several times faster with scale.precision=fp32.
# TARGET stands for each target domain in turn.
job: jobs/doc2dial.yaml
targets: [dmv, ssa, va]
set:
  - output=runs/quality
  - target.domains=TARGET
  - reader.model=deepset/tinyroberta-squad2
  - reader.epochs=1
  - reader.history_marks=true
  - reader.max_windows=3
  - anchoring=overlap
  - adapt.epochs=1
  - scale.precision=bf16
  - writer=null
  - responder=null
  - adapt.rounds=1
  - adapt.keep=last # so that validation shows what a recipe does, harm included
gap: {from: source-only, to: true-labels, rows: [real, real-no-discriminator]}
rows:
  source-only: {set: [adapt=null]}

  # Adaptation
  true-labels:
    against: source-only
    set:
      - adapt=null
      - "reader.first=[{documents: doc2dial_doc.json, conversations: doc2dial_dial_train.json, domains: [studentaid]}]"
      - source.domains=TARGET
  real: {against: source-only, set: [target.documents=doc2dial_doc.json]}
  real-no-discriminator:
    against: real
    set: [target.documents=doc2dial_doc.json, adapt.discriminator=null]
  real-no-source-mix: {against: real, set: [target.documents=doc2dial_doc.json, adapt.source_share=0]}
  real-algorithm-1:
    against: real
    set: [target.documents=doc2dial_doc.json, adapt.th_anchor=null, adapt.source_share=0, adapt.discriminator.span_loss=false]
  real-algorithm-1-no-discriminator:
    against: real
    set: [target.documents=doc2dial_doc.json, adapt.th_anchor=null, adapt.source_share=0, adapt.discriminator=null]
  real-algorithm-1-unreversed:
    against: real
    set:
      - target.documents=doc2dial_doc.json
      - adapt.th_anchor=null
      - adapt.source_share=0
      - "adapt.discriminator={span_loss: false, reverse: false}"
  written: {against: source-only, set: []}
  written-discriminator: {against: written, set: [adapt.discriminator.on_written=true]}
  written-no-shuffle: {against: written, set: [adapt.neighbours=null]}
  written-algorithm-1:
    against: written
    set:
      - adapt.neighbours=null
      - adapt.th_anchor=null
      - adapt.source_share=0
      - "adapt.discriminator={span_loss: false, on_written: true}"

  # What each of the reader's defaults is worth
  best-span: {against: source-only, set: [adapt=null, reader.decoding=best]}
  all-windows: {against: source-only, set: [adapt=null, reader.max_windows=null]}
  no-marks: {against: source-only, set: [adapt=null, reader.history_marks=false]}
  no-clauses: {against: source-only, set: [adapt=null, reader.clauses=false]}
  softmax-per-window: {against: source-only, set: [adapt=null, reader.softmax=window, reader.other_windows=null]}
  no-wrong-documents: {against: source-only, set: [adapt=null, reader.wrong_documents=0]}
  attention-dropout: {against: source-only, set: [adapt=null, reader.attention_dropout=null]}

  # All four domains
  chen-2021:
    job: jobs/chen-2021.yaml
    targets: [all]
    set: [adapt=null, target.domains=null, validation.conversations=doc2dial_dial_train.json, validation.share=0.15]
  all-domains:
    against: chen-2021
    targets: [all]
    set: [adapt=null, source.domains=null, target.domains=null]

  # The trained writer and responder, against the copies that the other rows score
  writer: {set: [adapt=null, writer.model=facebook/bart-base, writer.epochs=1, writer.batch_size=2]}
  responder:
    set: [target.documents=doc2dial_doc.json, responder.model=facebook/bart-base, responder.epochs=1]
