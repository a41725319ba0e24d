# The image that compose.yaml runs: this checkout's command line, with its optional peers.
FROM node:22-bookworm AS build
WORKDIR /app
COPY . .
# Installing also builds. pg and bullmq are among the development dependencies, so those stay.
RUN npm ci

FROM node:22-bookworm-slim
# ps is how the descendants of a killed tool are found, and git takes a workspace's snapshots.
RUN apt-get update && apt-get install -y --no-install-recommends git procps && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/examples/fleet examples/fleet
USER node
ENTRYPOINT ["node", "dist/cli.js"]
