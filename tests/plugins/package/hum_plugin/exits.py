raise SystemExit("this plugin needs a licence key")
