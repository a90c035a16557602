neutronkit_room(converter STANDARD 20 USES ops passes interpreter SOURCES constants.cpp converter.cpp tables.cpp)
