neutronkit_room(interpreter STANDARD 17 USES format kernels SOURCES interpreter.cpp)
