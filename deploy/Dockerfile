# From the repository's root: docker build -f deploy/Dockerfile -t streamcp .
FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY streamcp streamcp
RUN python -m venv --without-pip /opt/streamcp \
    && pip --python /opt/streamcp/bin/python install --no-cache-dir --constraint constraints.txt .
# Numba checks its cache against exact file times, and image layers keep only whole seconds.
RUN find /opt/streamcp/lib/*/site-packages/streamcp -name '*.py' -exec touch -d 2020-01-01 {} + \
    && python -m compileall -q /opt/streamcp/lib/*/site-packages/streamcp

FROM python:3.13-slim
COPY --from=build /opt/streamcp /opt/streamcp
# Code compiled for a generic CPU is valid on every node, not only on those like the builder.
ENV PATH=/opt/streamcp/bin:$PATH \
    STREAMCP_CACHE_DIR=/var/cache/streamcp \
    NUMBA_CPU_NAME=generic
RUN useradd --uid 10001 --no-create-home streamcp \
    && install -d -o streamcp /var/cache/streamcp
USER 10001
RUN python -m streamcp.service.warm
EXPOSE 9464
ENTRYPOINT ["streamcp"]
CMD ["run", "-c", "/etc/streamcp/streamcp.yaml"]
