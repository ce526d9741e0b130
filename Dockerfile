FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python -m venv /opt/kubevitals
WORKDIR /source
# The dependencies get a layer of their own, so that a change to the code rebuilds quickly.
COPY requirements.txt .
RUN /opt/kubevitals/bin/pip install -r requirements.txt
COPY . .
RUN /opt/kubevitals/bin/pip install --no-deps .

FROM python:3.11-slim
RUN groupadd --gid 10001 kubevitals && useradd --uid 10001 --gid 10001 --home-dir /tmp kubevitals
COPY --from=build /opt/kubevitals /opt/kubevitals
# With PostgreSQL and Redis the data folder holds nothing to keep. Only /tmp must be writable, by any user id.
ENV PATH=/opt/kubevitals/bin:$PATH HOME=/tmp KUBEVITALS_DATA_DIR=/tmp/kubevitals PYTHONUNBUFFERED=1
# A kubevitals.yaml in the working folder is read.
WORKDIR /etc/kubevitals
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["kubevitals"]
CMD ["web", "--host", "0.0.0.0"]
