// The public OpenAPI document contains no model data. Load the one with working examples once the user enters an API key.
let previousKey = null;
ui.getStore().subscribe(async () => {
  const key = ui.authSelectors.authorized().getIn(["key", "value"]) ?? null;
  if (key === previousKey) return;
  previousKey = key;
  if (!key) return;
  const response = await fetch("openapi-with-examples.json", { headers: { Authorization: `Bearer ${key.trim()}` } });
  if (response.ok) ui.specActions.updateSpec(await response.text());
});
