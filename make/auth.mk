# MUNGE tells serve who asks. The portable build never gets that far, but links code that names it.
CLIENT_PACKAGES += munge
$(BUILD)/portable/jobtally: PORTABLE_PACKAGES += munge
