# A scheduler and workers over TLS, with no port published. From this folder, with the AWS_* variables set:
#   ./make-certificates.sh tls /tls
#   export CERTIFICATE_OWNER=$(id -u)
#   docker compose up --detach --scale worker=4
#   docker compose run --rm retrain
name: dask-ecoc

x-member: &member
  image: dask-ecoc
  build:
    context: ..
    dockerfile: cluster/Dockerfile
  init: true
  user: ${CERTIFICATE_OWNER:?set it to the id of the user who can read ./tls}
  environment:
    DASK_CONFIG: /tls/dask.yaml
    HOME: /tmp  # compiled kernels are cached below it
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_DEFAULT_REGION:
    AWS_ENDPOINT_URL:
  volumes:
    - ./tls:/tls:ro
    - ./retrain.toml:/etc/ecoc/retrain.toml:ro

services:
  scheduler:
    <<: *member
    command: [dask, scheduler, --dashboard-address, "127.0.0.1:8787"]
    restart: unless-stopped

  worker:
    <<: *member
    command: [dask, worker, "tls://scheduler:8786", --nthreads, "1", --dashboard-address, "127.0.0.1:0"]
    depends_on: [scheduler]
    restart: unless-stopped

  retrain:
    <<: *member
    command: [ecoc, run, /etc/ecoc/retrain.toml, --scheduler, "tls://scheduler:8786"]
    depends_on: [worker]
    profiles: [retrain]
