// Only total.cjs uses this. Delete it once nothing does.
exports.sum = (numbers) => numbers.reduce((a, b) => a + b);
