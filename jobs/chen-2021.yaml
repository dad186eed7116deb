# Chen et al. (DialDoc 2021) at its best published settings, on all four domains of Doc2Dial.
# It gives no rate, batch or epochs; these are the first paper's.
# docs/papers.md has the overrides for each row of its tables.
output: runs/chen-2021
data: data/doc2dial
source: {documents: doc2dial_doc.json, conversations: doc2dial_dial_train.json}
target: {documents: doc2dial_doc.json, conversations: doc2dial_dial_train.json}
test: {conversations: doc2dial_dial_validation.json}
reader:
  model: google-bert/bert-large-uncased-whole-word-masking
  softmax: window
  clauses: false
  history_marks: false
  other_windows: null
  max_windows: null
  wrong_documents: 0
  stride: 256
  max_answer_tokens: 80
  decoding: extend
  epochs: 5
  learning_rate: 3.0e-5
  batch_size: 5
  attention_dropout: null
mask: null
pages: {model: null}
writer: null
adapt: null
responder:
  model: facebook/bart-large
  grounding: selection
  prefix: true
  anchored: false
  epochs: 5
  learning_rate: 3.0e-5
  batch_size: 15
  attention_dropout: null
