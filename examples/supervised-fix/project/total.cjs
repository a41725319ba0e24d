const { sum } = require('./legacy.cjs');

exports.total = (prices) => sum(prices);
