# The job behind `convdoc demo`. Its corpus is model-written, about two invented companies:
# a bike-hire service with a labelled manual, and a broadband provider with untidy chats only.
output: runs/demo
source: {documents: source-documents.jsonl, conversations: source-conversations.jsonl}
target: {conversations: target-chats.csv}
test: {documents: test-documents.jsonl, conversations: test-conversations.jsonl}
reader: {model: deepset/tinyroberta-squad2, epochs: 1, batch_size: 3, learning_rate: 3.0e-5}
writer: {model: facebook/bart-base, epochs: 2, batch_size: 2, learning_rate: 5.0e-5, beams: 2}
adapt:
  rounds: 1
  epochs: 1
  held_out: 0.2
  neighbours: 1
  learning_rate: 1.0e-5
  discriminator: {learning_rate: 1.0e-5, on_written: true}
responder: {model: facebook/bart-base, epochs: 1, batch_size: 4, learning_rate: 5.0e-5, beams: 1}
