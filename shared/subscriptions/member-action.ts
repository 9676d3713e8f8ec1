import type { Action } from '../catalog/types.ts';
import type { Member } from './types.ts';

/** What a member's role must be granted on each of its topics, for as long as it stays. */
export function actionOf({ reader }: Member): Action {
  return reader ? 'read' : 'consume';
}
