name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  publish:
    needs: test
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write
    env:
      TOKEN: ${{ secrets.GITHUB_TOKEN }}
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - name: Check the tag against the version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          echo "VERSION=$version" >>"$GITHUB_ENV"
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
      - name: Publish the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker build --tag "$REGISTRY/boxgate:$VERSION" .
          docker push "$REGISTRY/boxgate:$VERSION"
      - name: Publish the chart, pointing at that image
        run: |
          sed -i "s|^  repository: boxgate$|  repository: $REGISTRY/boxgate|" charts/boxgate/values.yaml
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm package charts/boxgate --version "$VERSION" --app-version "$VERSION"
          helm push "boxgate-$VERSION.tgz" "oci://$REGISTRY/charts"
