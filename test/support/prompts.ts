/** Requests that a trained model can follow, and that the tiny model in test/servers has a fixed reply to. */
export const PROMPTS = {
  text: 'Say exactly this: Rooks roost in elms.',
  reasoning: 'Think, then say how many rooks are left.',
  oneCall: 'Call the ring tool once, for the bird named Ada.',
  twoCalls: 'Call the ring tool for Bran and for Cora.',
  json: 'Give the count 12 and the tree elm.',
  delegate: 'Delegate this task to a worker, once: ring Ada.',
  wide: 'Hand one bird to each of five workers.',
  survey: 'Have two workers read the licence.',
  read: 'Read the file LICENSE.',
  endless: 'Caw without end.',
  stuck: 'Repeat one word.',
};
