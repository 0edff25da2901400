# docker compose -f docker-compose.yml -f docker-compose.workspace.yml up --build
#
# Apart from the main file, because it loosens the worker's container so that bubblewrap can run inside it.
services:
  api:
    environment:
      EVERLOOP_WORKSPACE: "true"

  worker:
    environment:
      EVERLOOP_WORKSPACE: "true"
    cap_drop: [ALL]
    security_opt:
      - seccomp=unconfined # to make a user namespace
      - apparmor=unconfined # to mount inside it
      - systempaths=unconfined # to mount a /proc of its own
      - no-new-privileges=true
    pids_limit: 8192
