from primezeta.nn._record import SettingsError as SettingsError
