# From the repository's root: docker build -f deploy/Dockerfile -t streamcp .
FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY streamcp streamcp
RUN python -m venv --without-pip /opt/streamcp \
    && pip --python /opt/streamcp/bin/python install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
COPY --from=build /opt/streamcp /opt/streamcp
# Code compiled for a generic CPU is valid on every node, not only on those like the builder.
ENV PATH=/opt/streamcp/bin:$PATH \
    STREAMCP_CACHE_DIR=/var/cache/streamcp \
    NUMBA_CPU_NAME=generic
RUN python -m streamcp.service.warm && useradd --uid 10001 --no-create-home streamcp
USER 10001
EXPOSE 9464
ENTRYPOINT ["streamcp"]
CMD ["run", "-c", "/etc/streamcp/streamcp.yaml"]
