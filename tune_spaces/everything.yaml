# th_prob, n_best and all four learning rates, by the adapted reader's F1.
output: runs/tune-everything
writer: {}
adapt: {documents: written, th_anchor: null, discriminator: {on_written: true}}
tune:
  job: jobs/doc2dial.yaml
  search: optuna
  trials: 40
  space:
    adapt.th_prob: {uniform: [0.2, 0.8]}
    adapt.n_best: {choice: [5, 10, 20, 50]}
    reader.learning_rate: {choice: [2.0e-5, 5.0e-5]} # few values, so that trials share readers
    writer.learning_rate: {choice: [3.0e-5, 1.0e-4]}
    adapt.learning_rate: {loguniform: [5.0e-6, 1.0e-4]}
    adapt.discriminator.learning_rate: {loguniform: [2.0e-6, 1.0e-4]}
