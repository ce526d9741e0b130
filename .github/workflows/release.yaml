# Publishes the image, the chart, the wheel and the schema of kubevitals.yaml for a tag such as v0.2.0.
# Needs the variable REGISTRY (a host, and a path in lower case) and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-latest
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - name: Build the wheel, whose version must be the tag's
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
          pipx run build --wheel
          test -f "dist/kubevitals-${GITHUB_REF_NAME#v}-py3-none-any.whl"
      - name: Build the image, and run it
        run: |
          docker build --tag "$REGISTRY/kubevitals:$VERSION" .
          docker run --rm --volume "$PWD/tests/health/cases:/cases:ro" "$REGISTRY/kubevitals:$VERSION" \
            check /cases/dns-down.json.gz | grep CRITICAL
      - name: Package the chart, with that image as its default
        run: |
          yq --inplace '.image.repository = strenv(REGISTRY) + "/kubevitals"' deploy/helm/kubevitals/values.yaml
          helm package deploy/helm/kubevitals --version "$VERSION" --app-version "$VERSION" --destination dist
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          docker push "$REGISTRY/kubevitals:$VERSION"
          helm push "dist/kubevitals-$VERSION.tgz" "oci://$REGISTRY/charts"
          gh release create "$GITHUB_REF_NAME" dist/* kubevitals.schema.json --generate-notes
