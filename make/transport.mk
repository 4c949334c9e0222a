# Ingest takes records over HTTPS. The collector needs only libcurl's headers: it loads the library when it is used.
SERVER_PACKAGES += libmicrohttpd
