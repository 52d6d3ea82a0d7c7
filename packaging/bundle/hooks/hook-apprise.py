from PyInstaller.utils.hooks import collect_all

# Apprise discovers its plugins by listing their directory, so their source files must be in the bundle.
datas, binaries, hiddenimports = collect_all("apprise")
