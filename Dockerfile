FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/everloop UV_PYTHON_DOWNLOADS=never
ARG EXTRAS
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project $EXTRAS
COPY README.md LICENSE ./
COPY alembic alembic
COPY app app
COPY clients/python/src clients/python/src
RUN uv sync --frozen --no-dev --no-editable $EXTRAS

FROM python:3.12-slim
# For the workspace's commands: the sandbox, and what a coding agent reaches for first. npm has the `npx` that
# starts many MCP servers.
RUN apt-get update && apt-get install --yes --no-install-recommends bubblewrap git nodejs npm \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home everloop && install -d -o everloop -m 700 /data
COPY --from=build /opt/everloop /opt/everloop
ENV PATH=/opt/everloop/bin:$PATH EVERLOOP_DATA_DIR=/data PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/everloop
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["everloop"]
CMD ["serve", "--host", "0.0.0.0"]
