import { describe, expect, test } from 'vitest';
import { INIT, injector, SIDECAR, reported, web } from '../support/failing-pods.ts';

describe('JobHeldOpen', () => {
  const done = { kind: 'exited', container: 'app' };
  const job = (failure = done, options = {}) => web(failure, { kind: 'CronJob', ...options });

  test.for([
    ['work that is done', job()],
    ['work that has failed for good', job({ ...done, exitCode: 1 })],
    ['a sidecar that is unready as well', job(done, { statuses: { [SIDECAR]: { ready: false } } })],
  ])('tells of %s', async ([, objects]) => {
    expect(await reported(objects)).toEqual([expect.stringMatching(/^JobHeldOpen.*delete job web-r0$/s)]);
  });

  test.for([
    ['0.49.8', ['quitquitquit']],
    ['1.0.7', ['Upgrade']],
    ['1.1.3', ['graceful_shutdown']],
    ['1.2.0', ['Upgrade']],
    ['1.5.9', ['graceful_shutdown']],
    ['1.6.9', ['as-sidecar', 'graceful_shutdown']],
    ['1.8.1', ['graceful_shutdown']],
    ['1.9.0', ['as-sidecar', 'graceful_shutdown']],
    ['2.0.3', ['as-sidecar', 'graceful_shutdown']],
  ])('gives the cures of an installed %s', async ([version, cures]) => {
    const [text] = await reported(job(), { installed: injector(version.split('.').map(Number)) });
    expect(text.match(/quitquitquit|Upgrade|graceful_shutdown|as-sidecar/g)).toEqual(cures);
  });

  test("gives the installation's own port", async () => {
    const installed = injector([1, 5, 0], { 'default-sidecar-proxy-lifecycle-graceful-port': ['20700'] });
    expect((await reported(job(), { installed }))[0]).toContain(':20700/graceful_shutdown');
  });

  test.for([
    ['work that goes on', job({ kind: 'unredirected' })],
    ['a sidecar that is draining', job(done, { age: 40 })],
    ['work that will be tried again', job({ ...done, exitCode: 1 }, { spec: { restartPolicy: 'OnFailure' } })],
    ['another container that still runs', job(done, { containers: [SIDECAR, 'app', 'uploader'] })],
    ['a native sidecar', job(done, { inits: [INIT, { name: SIDECAR, restartPolicy: 'Always' }], containers: ['app'] })],
    ["a Deployment's container between restarts", web(done)],
  ])('is quiet for %s', async ([, objects]) => {
    expect(await reported(objects)).toEqual([]);
  });
});
