export default { test: { testTimeout: 60_000, server: { deps: { external: [/dist/] } } } };
