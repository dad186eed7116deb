# The rate of the discriminator's pass.
output: runs/tune-discriminator-rate
adapt: {discriminator: {on_written: true}}
tune:
  job: jobs/doc2dial.yaml
  search: random
  trials: 6
  space:
    adapt.discriminator.learning_rate: {loguniform: [2.0e-6, 1.0e-4]}
