# One image for the scheduler, the workers and `ecoc`, so that their versions agree. From the repository's root:
#   docker build -f cluster/Dockerfile -t dask-ecoc .
FROM python:3.11-slim

COPY pyproject.toml README.md /src/
COPY pipeline /src/pipeline
RUN pip install --no-cache-dir "/src[s3]" && useradd --create-home --uid 1000 ecoc

USER 1000
WORKDIR /home/ecoc
CMD ["ecoc", "--help"]
