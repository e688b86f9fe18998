import { dump } from 'js-yaml';
import * as z from 'zod';
import { GROUP, KIND, PLURAL, specSchema, statusSchema, VERSION } from '../src/model/meshhealth.ts';

function openApi(schema: z.ZodType): object {
  return z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    override: ({ jsonSchema }) => {
      // The API server checks the format itself, and every integer here is far below the bound.
      if (jsonSchema.format === 'date-time') delete jsonSchema.pattern;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  });
}

function column(name: string, type: string, jsonPath: string): object {
  return { name, type, jsonPath };
}

const crd = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${PLURAL}.${GROUP}` },
  spec: {
    group: GROUP,
    scope: 'Cluster',
    names: { kind: KIND, plural: PLURAL, singular: KIND.toLowerCase(), shortNames: ['mh'] },
    versions: [
      {
        name: VERSION,
        served: true,
        storage: true,
        subresources: { status: {} },
        additionalPrinterColumns: [
          column('Ready', 'string', '.status.conditions[?(@.type=="Ready")].status'),
          column('Healthy', 'string', '.status.conditions[?(@.type=="Healthy")].status'),
          column('Errors', 'integer', '.status.counts.errors'),
          column('Warnings', 'integer', '.status.counts.warnings'),
          column('Mode', 'string', '.status.mode'),
          column('Summary', 'string', '.status.summary'),
          column('Heartbeat', 'date', '.status.heartbeat'),
        ],
        schema: {
          openAPIV3Schema: {
            type: 'object',
            description: 'Where Kubernetes and Consul disagree, and what the operator has done about it.',
            properties: { spec: { ...openApi(specSchema), default: {} }, status: openApi(statusSchema.partial()) },
          },
        },
      },
    ],
  },
};

const HEADER = '# Generated from src/model/meshhealth.ts by `npm run generate`. Do not edit.\n';

const YAML_STYLE = { lineWidth: -1, noRefs: true, quotingType: '"' } as const;

/** A template, since Helm never upgrades what is in a chart's crds folder. */
function chartTemplate(): string {
  const { spec, ...head } = crd;
  return `{{- if .Values.crds.enabled }}
${HEADER}${dump(head, YAML_STYLE)}  labels: {{- include "meshhealth.labels" . | nindent 4 }}
  {{- if .Values.crds.keep }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
${dump({ spec }, YAML_STYLE)}{{- end }}
`;
}

/** The generated files, by their path from the root of the repository. */
export function generatedFiles(): Map<string, string> {
  return new Map([
    ['crds/meshhealths.yaml', HEADER + dump(crd, YAML_STYLE)],
    ['config/chart/templates/crd.yaml', chartTemplate()],
  ]);
}
