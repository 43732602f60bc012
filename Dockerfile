# This image has never been built: the tests cover the wheel that goes into it, and the chart.
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/quotagate && /opt/quotagate/bin/pip install --no-cache-dir .

FROM python:3.12-slim
COPY --from=build /opt/quotagate /opt/quotagate
ENV PATH=/opt/quotagate/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that runAsNonRoot can check it.
USER 65532:65532
EXPOSE 8080 9443
ENTRYPOINT ["quotagate"]
CMD ["--help"]
