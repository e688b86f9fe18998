import { isFrom2 } from '../../../model/annotations.ts';
import { getOrCreate, memoised } from '../../../util/collections.ts';
import type { PodSettings } from '../../../model/pod.ts';
import type { Labels } from '../../../model/selector.ts';
import type { AnnotationFault } from './fault.ts';
import { portListFaults, serviceListFaults } from './lists.ts';
import { metaFaults } from './meta.ts';
import { switchFaults } from './switches.ts';
import { upstreamFaults } from './upstreams.ts';

const CHECKS = [switchFaults, upstreamFaults, portListFaults, serviceListFaults, metaFaults];

/** Every pass asks about every Pod. Replicas share their annotations, and so their ports, but may differ in these. */
const verdicts = memoised((_annotations: Labels) => new Map<string, readonly AnnotationFault[]>());

export function annotationFaults(pod: PodSettings): readonly AnnotationFault[] {
  const variant = isFrom2(pod.version) ? `${pod.redirection} 2` : pod.redirection;
  return getOrCreate(verdicts(pod.annotations), variant, () => CHECKS.flatMap((check) => check(pod)));
}
