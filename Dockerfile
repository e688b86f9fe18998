# Both need Node 24 as `node` on PATH. The build image also needs npm and sh.
# The tests build on the version named here. Avoid 24.17 and 24.18, which match no IPv6 address to a certificate.
ARG BUILD_IMAGE=node:24.16.0-slim
ARG RUNTIME_IMAGE=node:24.16.0-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY .npmrc package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY . .
# A checkout made under a strict umask would leave LICENSE unreadable to the image's user.
RUN npm run build && cp LICENSE dist/ && chmod -R a+rX dist

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="meshhealth" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /source/dist/ /app/
# Numeric, so that a kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["node", "/app/main.js"]
CMD ["run"]
