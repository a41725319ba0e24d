const { slug } = require('./slug.cjs');
const { total } = require('./total.cjs');

function check(name, run, expected) {
  let actual;
  try {
    actual = run();
  } catch (error) {
    actual = error.message;
  }
  console.log(actual === expected ? `ok ${name}` : `FAIL ${name}: expected ${expected}, got ${actual}`);
  if (actual !== expected) process.exitCode = 1;
}

check('slug', () => slug('A Murder of Crows'), 'a-murder-of-crows');
check('total', () => total([]) + total([2, 3]), 5);
