# Both need Node 24 as `node` on PATH. The build image also needs npm and sh.
ARG BUILD_IMAGE=node:24-slim
ARG RUNTIME_IMAGE=node:24-slim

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
