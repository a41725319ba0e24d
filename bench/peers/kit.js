// The job, the model and the meters of `rookery bench`, from the build that install.js copied here.
export * from './node_modules/rookery/dist/bench.js';
