# Doc2Dial, from studentaid to dmv, adapting on written documents with convdoc's default recipe.
# Unzip https://doc2dial.github.io/file/doc2dial_v1.0.1.zip into data/doc2dial, or pass data=FOLDER.
output: runs/doc2dial
data: data/doc2dial
source:
  documents: doc2dial_doc.json
  conversations: doc2dial_dial_train.json
  domains: [studentaid]
target:
  conversations: doc2dial_dial_train.json
  domains: [dmv]
validation: # a slice of the train file, which the target then does without
  documents: doc2dial_doc.json
  conversations: doc2dial_dial_train.json
  share: 0.15
test:
  documents: doc2dial_doc.json
  conversations: doc2dial_dial_validation.json
reader: {model: deepset/roberta-base-squad2, batch_size: 3, learning_rate: 5.0e-5}
mask: null # Doc2Dial has no real customers
