# For a cluster that has Ray but not convdoc: each node installs the uploaded checkout, once.
#   ray job submit --working-dir . --runtime-env jobs/runtime-env.yaml -- python jobs/run.py JOB.yaml
pip:
  packages:
    - -c ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/constraints.txt
    - ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}[all]
config:
  setup_timeout_seconds: 1800
