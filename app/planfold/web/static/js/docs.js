// The API's reference. It is a file, since the page's policy allows no inline script.

SwaggerUIBundle({ url: "openapi.json", dom_id: "#reference", defaultModelsExpandDepth: 0 });
