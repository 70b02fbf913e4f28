FROM python:3.12-slim AS build
ARG EXTRAS=mcp,postgres
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY graphs graphs
RUN python -m venv /opt/planfold \
    && /opt/planfold/bin/pip install --no-cache-dir -c constraints.txt ".[${EXTRAS}]"

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home planfold && install -d -o planfold /data /workspace
COPY --from=build /opt/planfold /opt/planfold
ENV PATH=/opt/planfold/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    PLANFOLD_DATA_FOLDER=/data \
    PLANFOLD_HOST=0.0.0.0 \
    PLANFOLD_PORT=8000
USER 10001
# Mount your tools and planfold.toml here.
WORKDIR /workspace
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['PLANFOLD_PORT'])); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["planfold"]
CMD ["serve"]
