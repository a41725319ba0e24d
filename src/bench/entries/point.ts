import { measure } from '../measure.js';
import { answerParent } from '../processes.js';

await answerParent(measure);
