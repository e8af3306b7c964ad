# Build the published report and put it on GitHub Pages. Under Settings > Pages, set the source to GitHub Actions.
name: Pages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Give the install page this repository's address, unless _config.yml has one
        run: |
          sed -i "s|^  url: \"\"|  url: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY|" _config.yml
      # No dataset is here, so the pages show the embedded sample and none of the datasets' photographs.
      - run: make book
      - uses: actions/upload-pages-artifact@v3
        with:
          path: out/report/html

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.publish.outputs.page_url }}
    steps:
      - id: publish
        uses: actions/deploy-pages@v4
