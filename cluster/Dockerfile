# One image for the scheduler, the workers and `ecoc`, so that their versions agree. From the repository's root:
#   docker build -f cluster/Dockerfile -t dask-ecoc .
FROM python:3.11-slim

COPY pyproject.toml README.md /src/
COPY pipeline /src/pipeline
RUN pip install --no-cache-dir "/src[delta,encoder,http,s3,serve]"

# The kernels serve the kind of processor that builds the image. On any other, a container compiles its own.
ENV NUMBA_CACHE_DIR=/var/cache/ecoc
RUN python -c "from dask_ecoc.kernels.ahead import compile_ahead; compile_ahead(least_cores=1)" \
    && chmod -R a+rwX "$NUMBA_CACHE_DIR"

# Any user id can run the image: it needs no entry in /etc/passwd.
ENV HOME=/tmp USER=ecoc
WORKDIR /tmp
USER 1000
CMD ["ecoc", "--help"]
