# Adiba, Homma and Sogawa (2022) at its published settings: studentaid to dmv, on written documents.
# docs/papers.md has the overrides for each row of its tables.
output: runs/adiba-2022
data: data/doc2dial
source:
  documents: doc2dial_doc.json
  conversations: doc2dial_dial_train.json
  domains: [studentaid]
target:
  documents: doc2dial_doc.json
  conversations: doc2dial_dial_train.json
  domains: [dmv]
validation: {conversations: doc2dial_dial_train.json, share: 0.15}
test: {conversations: doc2dial_dial_validation.json}
reader:
  model: FacebookAI/roberta-large
  softmax: window
  clauses: false
  history_marks: false
  other_windows: null
  max_windows: null
  wrong_documents: 0
  max_answer_tokens: 50
  decoding: plain
  epochs: 5
  learning_rate: 3.0e-5
  batch_size: 5 # questions; see docs/papers.md
  attention_dropout: null
writer:
  model: facebook/bart-large
  exchanges: null
  check: false
  no_repeat: 3
  first:
    - {conversations: "hub:abisee/cnn_dailymail:3.0.0"}
    - {conversations: "hub:knkarthick/samsum"}
  epochs: 5
  learning_rate: 3.0e-5
  batch_size: 15
  attention_dropout: null
adapt:
  rounds: 5
  epochs: 1
  documents: written
  neighbours: null
  th_anchor: null
  th_prob: 0.5
  n_best: 20
  relabel: false
  keep: last
  source_share: 0
  learning_rate: 3.0e-5
  batch_size: 2
  discriminator: {learning_rate: 5.0e-5, span_loss: false, on_written: true}
responder: null
mask: null
pages: {model: null}
